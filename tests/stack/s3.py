"""SeaweedFS, as an object store that speaks S3 and checks signatures."""

import json

from pyarrow import fs

from tests.stack.hosts import Process
from tests.stack.programs import conda
from tests.stack.server import PASSWORD, USER, Server
from tests.stack.waiting import free_port, listening

BUCKET = "lake"
REGION = "us-east-1"


class S3Server(Server):
    @staticmethod
    def install():
        return conda("seaweedfs") / "weed"

    @property
    def endpoint(self):
        return f"http://{self.host}:{self.port}"

    def _process(self):
        identity = {"name": USER, "credentials": [{"accessKey": USER, "secretKey": PASSWORD}], "actions": ["Admin"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = [
            f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        s3 = [
            "-s3",
            "-s3.config=s3.json",
            f"-s3.port={self.port}",
            f"-s3.port.grpc={free_port()}",
            "-s3.port.iceberg=0",
        ]
        local = [f"-ip={self.host}", "-master.telemetry=false", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"]
        small = ["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"]
        return Process([self.install(), "server", "-dir=.", *ports, *s3, *local, *small], self.directory)

    _container = _process

    def _ready(self):
        if not listening(self.port):
            return False
        login = {"access_key": USER, "secret_key": PASSWORD, "region": REGION}
        store = fs.S3FileSystem(endpoint_override=self.endpoint, allow_bucket_creation=True, **login)
        try:
            store.create_dir(BUCKET)
            with store.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"The first write waits for a volume.")
        except OSError:
            return False
        return True
