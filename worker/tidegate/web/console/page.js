// What the views share. Text only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const chip = (text, kind = "") => make("span", { className: `chip ${kind}` }, text);

// Spans count code points, where a string's own indices count UTF-16 units.
export function marked(text, spans) {
  const points = Array.from(text);
  // One opening word in another script should not turn a whole English post around.
  const mostlyLatin = 2 * text.replace(/[^a-z]/gi, "").length > text.replace(/\P{L}/gu, "").length;
  const post = make("p", { className: "post", dir: mostlyLatin ? "ltr" : "auto" });
  let done = 0;
  for (const [start, end] of spans) {
    post.append(points.slice(done, start).join(""), make("mark", {}, points.slice(Math.max(start, done), end).join("")));
    done = Math.max(done, end);
  }
  post.append(points.slice(done).join(""));
  return post;
}

export function say(trouble) {
  byId("trouble").hidden = !trouble;
  if (byId("trouble").textContent !== (trouble ?? "")) byId("trouble").textContent = trouble ?? "";
}

export async function ask(path, { body, ...options } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const reply = await fetch(path, { headers, body: JSON.stringify(body), ...options }).catch(() => {
    throw new Error("The server is not answering.");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({ error: { message: `The server answered ${reply.status}.` } }));
  throw Object.assign(new Error(error.message), { status: reply.status });
}

export const askJson = async (...given) => (await ask(...given)).json();
