import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/** Stands in for MSK: a broker's check that admits a URL presigned for one access key and one region. */
public class IamCheck implements AuthenticateCallbackHandler {
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback check) {
                String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()));
                if (url.matches("https://kafka.eu-west-1.amazonaws.com/\\?Action=kafka-cluster%3AConnect.*"
                        + "X-Amz-Credential=MADEUP%2F.*X-Amz-Signature=[0-9a-f]{64}.*")) {
                    long now = System.currentTimeMillis();
                    check.token(new BasicOAuthBearerToken(check.tokenValue(), Set.of(), now + 900_000, "iam", now));
                } else {
                    check.error("invalid_token", null, null);
                }
            }
        }
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
