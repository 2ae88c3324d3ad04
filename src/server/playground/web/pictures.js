// Pictures that are dropped, pasted or chosen, which go with the last of the user's turns.
import { byId, element } from "./dom.js";

const readAsUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

// A turn's content: its text alone, or its pictures and then its text.
export function withPictures(turn, text) {
  const urls = [...turn.querySelectorAll("img")].map((image) => image.src);
  if (urls.length === 0) return text;
  return [...urls.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
}

export function setUpPictures(onChange, onError) {
  async function add(files) {
    try {
      for (const file of files) {
        if (!["image/png", "image/jpeg"].includes(file.type)) {
          throw new Error(`${file.name} is not a PNG or a JPEG.`);
        }
        const image = element("img", { src: await readAsUrl(file), alt: file.name });
        const label = `Remove ${file.name}`;
        const button = element("button", { class: "picture", title: label, "aria-label": label }, image);
        button.addEventListener("click", () => {
          button.remove();
          onChange();
        });
        [...byId("turns").querySelectorAll("[data-role=user]")].at(-1).before(button);
        byId("modes").querySelector("[value=chat]").click();
        onError(null);
      }
    } catch (error) {
      onError(error);
    }
    onChange();
  }

  const take = (event, transfer) => {
    if (transfer.files.length === 0) return;
    event.preventDefault();
    add([...transfer.files]);
  };
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  document.addEventListener("drop", (event) => take(event, event.dataTransfer));
  document.addEventListener("paste", (event) => {
    // A spreadsheet's cells come as text and as a picture of them.
    if (!event.clipboardData.types.includes("text/plain")) take(event, event.clipboardData);
  });
  byId("add-picture").addEventListener("click", () => byId("picture-files").click());
  byId("picture-files").addEventListener("change", ({ target }) => {
    add([...target.files]);
    target.value = "";
  });
}
