// Small values that outlast a reload. Each tab has its own, and a new tab starts with the latest.
import { baseUrl } from "./api.js";
import { showError } from "./notices.js";

export function recall(name) {
  const key = baseUrl + name;
  try {
    const text = sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "null";
    sessionStorage.setItem(key, text);
    return JSON.parse(text);
  } catch {
    return null; // remember() says why.
  }
}

export function remember(name, value) {
  try {
    for (const storage of [sessionStorage, localStorage]) {
      storage.setItem(baseUrl + name, JSON.stringify(value));
    }
  } catch (error) {
    showError(new Error(`A reload would lose the ${name}: ${error.message}`));
  }
}
