// The key, the model and what it is told. They are remembered for the next visit; the key only by this tab.
import { request } from "./api.js";
import { $ } from "./dom.js";
import { clearProblems, reported, say } from "./notices.js";
import { recall, remember } from "./store.js";

const languageNames = new Intl.DisplayNames(["en"], { type: "language" });
const chosen = recall("localStorage", "settings") ?? {};
let models = [];

export const languageName = (code) => languageNames.of(code);

const currentModel = () => models.find(({ id }) => id === $("model").value);

/** Such as "moonshine-tiny (English only)". */
function describe({ id, capabilities: { languages } }) {
  return languages.length === 1 ? `${id} (${languageName(languages[0])} only)` : id;
}

function fill(select, options, value) {
  select.replaceChildren(...options);
  if (options.some((option) => option.value === value)) select.value = value;
}

function showCapabilities() {
  const { languages, speakers } = currentModel().capabilities;
  const options = languages.map((code) => new Option(languageName(code), code));
  options.sort((a, b) => a.text.localeCompare(b.text));
  fill($("language"), [new Option("Detect", ""), ...options], chosen.language);
  $("language-field").hidden = languages.length < 2;
  $("diarize").disabled = !speakers;
  $("diarize").checked = speakers && Boolean(chosen.diarize);
  $("diarize-hint").hidden = speakers;
}

/** Fails if the server is down or the key is wrong, so it goes before any work. */
export async function connect() {
  const response = await request("v1/models");
  models = (await response.json()).data;
  const options = models.map((model) => new Option(describe(model), model.id));
  fill($("model"), options, chosen.model);
  showCapabilities();
}

/** What is chosen now. */
export function settings() {
  const model = currentModel();
  const terms = $("vocabulary").value.split(/[,;\n，、]/);
  return {
    model: model.id,
    modelLabel: describe(model),
    capabilities: model.capabilities,
    language: $("language").value,
    keywords: terms.map((term) => term.trim()).filter(Boolean),
    diarize: $("diarize").checked,
  };
}

$("settings").oninput = ({ target }) => {
  chosen[target.id] = target.type === "checkbox" ? target.checked : target.value;
  remember("localStorage", "settings", chosen);
  if (target.id === "model") showCapabilities();
};

const useKey = reported(async () => {
  clearProblems();
  await connect();
  remember("sessionStorage", "key", $("key").value);
  say("The key is right.");
  $("key-field").dispatchEvent(new Event("accepted"));
});
$("key").onchange = useKey;
$("key-field").onsubmit = (event) => {
  event.preventDefault();
  useKey();
};

$("key").value = recall("sessionStorage", "key") ?? "";
$("vocabulary").value = chosen.vocabulary ?? "";
