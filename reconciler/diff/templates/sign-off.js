// Keeps what is typed into the sign-off across a reload. Another run's page has another digest, and starts empty.
const section = document.getElementById("sign-off");
const entry = "cdc-reconciler:" + section.dataset.digest;
const fields = [...section.querySelectorAll("input, textarea")];
const property = (field) => (field.type === "radio" ? "checked" : "value");

function withStorage(action) {
  try {
    action();
  } catch {
    section.querySelector(".on-screen").textContent = "This browser keeps nothing. Print before you reload.";
  }
  // The style sheet sizes and prints each field by this copy of its text.
  for (const field of section.querySelectorAll("textarea")) field.parentNode.dataset.text = field.value;
}

withStorage(() => {
  JSON.parse(localStorage.getItem(entry) ?? "[]").forEach((kept, at) => (fields[at][property(fields[at])] = kept));
});
section.addEventListener("input", () =>
  withStorage(() => localStorage.setItem(entry, JSON.stringify(fields.map((field) => field[property(field)])))),
);
