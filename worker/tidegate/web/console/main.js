import { startLive } from "./live.js";
import { startModels } from "./models.js";
import { askJson, byId, say } from "./page.js";
import { startTry } from "./try.js";

async function start() {
  const { models } = await askJson("v1/models");
  const views = { try: startTry(models), live: startLive(), models: startModels(models) };
  byId("sign-in").hidden = true;

  function show() {
    const chosen = Object.keys(views).find((name) => location.hash === `#${name}`) ?? "try";
    for (const name of Object.keys(views)) {
      byId(`view-${name}`).hidden = name !== chosen;
      document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === chosen ? "page" : null;
    }
    say(null);
    views[chosen]?.();
  }
  addEventListener("hashchange", show);
  show();
}

function refused(error) {
  if (error.status !== 401) return say(error.message);
  say(sessionStorage.token ? "That is not the token." : null);
  delete sessionStorage.token;
  byId("sign-in").hidden = false;
  byId("token").select();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.replace(/[^!-~]/g, "");
  start().catch(refused);
});
start().catch(refused);
