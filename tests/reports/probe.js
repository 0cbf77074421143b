// Uses the page as a reader would, and then replaces it with what it saw, as JSON.

const seen = { errors: [] };
addEventListener("error", (event) => seen.errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => seen.errors.push(`blocked: ${event.blockedURI}`));

addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const choose = (name, value) => {
    const control = document.forms[0].elements[name];
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    return texts("#counts .count");
  };
  try {
    Object.assign(seen, {
      verdict: texts("h1")[0], notices: texts("#notices li"), counts: texts("#counts .count"),
      ops: texts("#matrix tbody th"), message: texts(".failures pre")[0] ?? "",
      boxes: texts(".failures .box text:first-of-type"), readouts: texts(".readout"),
      bars: all(".bars").map((path) => path.getBBox().width > 0), elements: all("*").length,
    });
    for (const details of all("details")) details.dispatchEvent(new Event("toggle"));
    seen.intruders = all("img, [onerror], [src], [href]:not(link)").length;
    seen.requests = performance.getEntriesByType("resource").length;

    seen.failed = choose("status", "failed");
    choose("status", "");
    seen.searched = choose("q", "RELU/*/dense cpu");
    choose("q", "");
    all("#matrix button")[0].focus();
    press("ArrowRight");
    document.activeElement.click();
    seen.cell = texts("#counts .count");
    seen.address = location.hash;
  } catch (error) {
    seen.errors.push(String(error));
  }
  const json = JSON.stringify(seen).replace(/[^ -~]|[<>&]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
  document.documentElement.replaceChildren(json);
});
