// Shown in place of any page that the server refuses for want of a token.

import { request } from "../api.js";
import { fields, h, redraw } from "../dom.js";
import { failure } from "../ui/panel.js";

/** @returns {import("../ui/panel.js").Page} */
export function signInPage() {
  const problem = h("div");
  const form = h(
    "form",
    { class: "panel stack sign-in" },
    h("h1", {}, "Sign in"),
    h(
      "label",
      {},
      "A read or admin token",
      h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" }),
    ),
    h("button", { class: "primary" }, "Sign in"),
    problem,
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    request("/api/login", { body: fields(form) }).then(
      () => location.reload(),
      (error) => redraw(problem, failure(error)),
    );
  });
  return { title: "Sign in", timeless: true, still: true, parts: [form] };
}
