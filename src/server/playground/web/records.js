// Large values that outlast a reload, such as turns and pictures. All tabs share them, and each
// hears of the others' changes, so none writes an old conversation over a newer one.
import { baseUrl } from "./api.js";
import { showError } from "./notices.js";
import { redraw } from "./redraw.js";

const STORE = "records";
const LEAST_PAUSE_MS = 250;
const PAUSE_PER_WRITE = 10; // So that writing a long turn takes a tenth of the page's time at most.

const records = new Map();
const unwritten = new Set();
const otherTabs = new BroadcastChannel(baseUrl);
let database = null;
let timer = 0;
let writeMs = 0;

const warn = (error) =>
  showError(new Error(`A reload would lose the conversation: ${error.message}`));

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function flush() {
  clearTimeout(timer);
  timer = 0;
  if (!database || unwritten.size === 0) return;
  const start = performance.now();
  const changes = [...unwritten].map((key) => [key, records.get(key)]);
  unwritten.clear();
  otherTabs.postMessage(changes);
  try {
    const transaction = database.transaction(STORE, "readwrite");
    transaction.onabort = () => warn(transaction.error);
    for (const [key, value] of changes) {
      if (value) transaction.objectStore(STORE).put(value, key);
      else transaction.objectStore(STORE).delete(key);
    }
    transaction.commit(); // Else it waits for callbacks, which a page that is leaving never runs.
  } catch (error) {
    warn(error);
  }
  writeMs = performance.now() - start;
}

export const read = (key) => records.get(key);

// Undefined deletes.
export function write(key, value) {
  records.set(key, value);
  unwritten.add(key);
  queueMicrotask(flush);
}

// For a value that a stream keeps changing.
export function writeSoon(key) {
  unwritten.add(key);
  timer ||= setTimeout(flush, Math.max(LEAST_PAUSE_MS, PAUSE_PER_WRITE * writeMs));
}

// A value that `isInUse` is not replaced by another tab's, and its next write prevails.
export async function loadRecords(isInUse) {
  addEventListener("beforeunload", flush);
  document.addEventListener("visibilitychange", flush);
  try {
    const opening = indexedDB.open(baseUrl, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    database = await resultOf(opening);
    const store = database.transaction(STORE).objectStore(STORE);
    const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(resultOf));
    keys.forEach((key, index) => records.set(key, values[index]));
  } catch (error) {
    warn(error);
  }
  otherTabs.onmessage = ({ data }) => {
    for (const [key, value] of data) if (!isInUse(records.get(key))) records.set(key, value);
    redraw();
  };
}
