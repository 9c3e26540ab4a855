// Keeps the view up to date, and says so when it cannot. The server draws everything; nothing here makes markup.

/** How often the view is asked for, in milliseconds. */
const INTERVAL = 400;
/** With no answer for this long, the page counts as lost. */
const PATIENCE = 4000;

/** Of the view that is shown. */
let tag = "";
let heard = Date.now();
let timer = 0;
/** @type {XMLHttpRequest | undefined} */
let request;

/** Asks for the view at once, in place of any request on its way. */
function refresh() {
  clearTimeout(timer);
  request?.abort();
  // Unlike fetch, this parses the reply with no sink that the content security policy forbids.
  const own = (request = new XMLHttpRequest());
  own.open("GET", location.href);
  own.responseType = "document";
  own.timeout = 5 * PATIENCE;
  own.setRequestHeader("If-None-Match", tag);
  own.onload = own.onerror = own.ontimeout = () => {
    const answer = own.getResponseHeader("ETag");
    if (answer && own.status !== 304 && own.responseXML) show(own.responseXML);
    if (answer) heard = Date.now();
    tag = answer ?? "";
    setLost(!answer);
    timer = setTimeout(refresh, INTERVAL);
  };
  own.send();
}

/** @param {boolean} lost */
function setLost(lost) {
  document.documentElement.classList.toggle("lost", lost);
  if (lost) {
    document.title = "Not live · fedsync";
    tag = "";
  }
}

/** A request that hangs, a hidden tab and a machine that slept all leave the page older than it looks. */
function checkAge() {
  if (Date.now() - heard > PATIENCE) setLost(true);
}

/** @param {Document} next */
function show(next) {
  const focused = document.activeElement;
  document.title = next.title;
  morph(document.body, next.body);
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * Makes `old` like `next` with the least change, so that the focus, a selection and what is unfolded stay.
 * @param {Node} old
 * @param {Node} next
 */
function morph(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || name === "data-copied" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = [...old.childNodes];
  const children = [...next.childNodes].map((child) => {
    const index = unused.findIndex((candidate) => key(candidate) === key(child));
    const [kept] = index < 0 ? [] : unused.splice(index, 1);
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  unused.forEach((child) => child.remove());
  children.forEach((child, index) => {
    const there = old.childNodes[index] ?? null;
    if (there !== child) old.insertBefore(child, there);
  });
}

/**
 * Only nodes with the same key are made into each other.
 * @param {Node} node
 * @returns {string}
 */
function key(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}#${node.getAttribute("name")}` : node.nodeName;
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const url = new URL(form.action);
  new FormData(form).forEach((value, name) => value && url.searchParams.set(name, String(value)));
  history.replaceState(null, "", url);
  refresh();
}

/** @param {HTMLElement} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (!code) return;
  getSelection()?.selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent ?? "");
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
}

for (const type of ["input", "submit"]) {
  document.addEventListener(type, (event) => {
    const form = event.target instanceof Element && event.target.closest("form");
    event.preventDefault();
    if (form) filter(form);
  });
}
document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && target.matches(".copy")) void copy(target);
});
document.addEventListener("keydown", (event) => {
  const field = document.querySelector("input[type=search]");
  if (event.key === "/" && field instanceof HTMLElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    field.focus();
  }
});
for (const type of ["visibilitychange", "pageshow"]) {
  addEventListener(type, () => {
    checkAge();
    refresh();
  });
}
setInterval(checkAge, 500);
refresh();
