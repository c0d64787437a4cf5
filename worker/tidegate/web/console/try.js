import { askJson, byId, chip, make, marked, say } from "./page.js";

const UNJUDGED = { empty: "There are no words to judge.", unsupported_language: "The model cannot read this language." };

function verdict(model, text, event) {
  const head = make("div", { className: "bar" }, make("span", { className: "faint" }, model.id));
  const card = make("article", { className: "card" }, head);
  if (!event.scores) return make("article", { className: "card" }, head, make("p", {}, UNJUDGED[event.status]));
  const chips = [chip(event.label, event.label), event.alert && chip("alert", "alert"), event.targets.map((name) => chip(name))];
  head.prepend(make("div", { className: "chips" }, ...chips));
  const scores = Object.entries(event.scores).flatMap(([label, value]) => [
    make("span", {}, label),
    make("progress", { className: label, value, ariaLabel: label }),
    make("span", {}, value.toFixed(2)),
  ]);
  card.append(make("div", { className: "scores" }, scores), marked(text, event.spans.map((at) => [at.start, at.end])));
  return card;
}

export function startTry(models) {
  const input = byId("text");
  let busy = false;

  // One request is out at a time, and the next takes whatever has been typed by then.
  async function judge() {
    if (busy) return;
    busy = true;
    const text = input.value;
    try {
      const cards = (text ? models : []).map(async (model) => {
        const body = { posts: [{ id: "try", text }], model: model.id };
        return verdict(model, text, (await askJson("v1/moderate", { method: "POST", body })).results[0]);
      });
      byId("verdicts").replaceChildren(...(await Promise.all(cards)));
      say(null);
    } catch (error) {
      byId("verdicts").replaceChildren();
      say(error.message);
    }
    busy = false;
    if (text !== input.value) judge();
  }
  input.addEventListener("input", judge);
  return () => (input.focus(), judge());
}
