import { ask, byId, make, number, say } from "./page.js";

const HEADLINES = [
  ["Ordinary posts that alert", "false_alarms", "alerted"],
  ["HateXplain macro-F1", "hatexplain", "macro-F1"],
  ["HateCheck, hateful cases", "hatecheck", "accuracy on hateful"],
  ["HateCheck, other cases", "hatecheck", "accuracy on not hateful"],
];

const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
const table = (heads, rows) => make("table", {}, row("th", heads), rows.map((cells) => row("td", cells)));
const more = (title, ...content) => make("details", {}, make("summary", {}, title), ...content);

function measures(named) {
  const figures = (at) => [at.value.toFixed(4), `${at.low.toFixed(4)}–${at.high.toFixed(4)}`];
  return table(["Measure", "Value", "95% interval"], named.filter(([, at]) => at).map(([name, at]) => [name, ...figures(at)]));
}

// A plain link could not carry the token.
async function download(model) {
  const href = URL.createObjectURL(await (await ask(`.${model.download}`)).blob());
  make("a", { href, download: `${model.id}.zip` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function card(model) {
  const sections = model.scores.sections ?? {};
  const headlines = HEADLINES.map(([name, section, measure]) => [name, sections[section]?.[measure]]).filter(([, at]) => at);
  const all = Object.entries(sections).flatMap(([section, found]) => Object.entries(found).map(([name, at]) => [`${section}: ${name}`, at]));
  const onclick = () => download(model).catch((error) => say(error.message));
  const facts = [model.languages.join(", "), `alerts from ${model.alert_threshold}`, `on ${model.device}`, model.recipe.encoder];
  return make(
    "article",
    { className: "card" },
    make("div", { className: "bar" }, make("h2", {}, model.id), make("button", { onclick }, `Download, ${number(Math.ceil(model.size_bytes / 1e6))} MB`)),
    make("p", { className: "faint" }, facts.filter(Boolean).join(" · ")),
    make("p", {}, "It chooses what a moderator sees first. It errs, most on counter-speech and implied hate, so do not punish on its word."),
    headlines.length ? measures(headlines) : null,
    all.length ? more("All scores", measures(all)) : make("p", { className: "faint" }, "It has no recorded scores."),
    more("Data and licences", table(["Corpus", "Makers", "Licence"], Object.entries(model.corpora).map(([name, at]) => [name.replaceAll("_", " "), at.makers, at.licence]))),
  );
}

export function startModels(models) {
  byId("view-models").replaceChildren(...models.map(card));
}
