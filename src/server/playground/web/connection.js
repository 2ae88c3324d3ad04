// Finds the server's model, and asks for its API key if it has one.
import { call, setKey } from "./api.js";
import { byId, setText } from "./dom.js";
import { explain } from "./explanation.js";
import { showError } from "./notices.js";
import { redraw } from "./redraw.js";
import { setValue } from "./settings.js";

export let model = "";

// The server may be started again with another model, so every reply is asked.
export function noteModel(name) {
  model = name;
  setText(byId("model"), name);
}

export async function findModel(signal) {
  noteModel((await call("v1/models", null, signal)).data[0].id);
}

async function connect() {
  try {
    await findModel();
    if (!byId("key-form").hidden) {
      byId("key-form").hidden = true;
      showError(null);
      byId("draft").focus();
    }
    redraw();
    const { chat_template } = await call("tokenizer_info");
    if (!chat_template) setValue("mode", "completion");
  } catch (error) {
    showError(error);
  }
  explain();
}

export function setUpConnection() {
  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    setKey(byId("key").value.trim());
    connect();
  });
  connect();
}
