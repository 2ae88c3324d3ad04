// Pictures that are dropped, pasted or chosen, which go with the next message.
import { button } from "./buttons.js";
import { byId, element } from "./dom.js";
import { showError } from "./notices.js";
import { read, write } from "./records.js";
import { onRedraw, redraw } from "./redraw.js";
import { setValue } from "./settings.js";

const NONE = [];
let shown = NONE;

// Each is {name, url}.
export const draftPictures = () => read("pictures") ?? NONE;

export function setDraftPictures(pictures) {
  write("pictures", pictures);
  redraw();
}

const readAsUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

async function add(files) {
  showError(null);
  for (const file of files) {
    try {
      if (!["image/png", "image/jpeg"].includes(file.type)) {
        throw new Error(`${file.name} is not a PNG or a JPEG.`);
      }
      const picture = { name: file.name, url: await readAsUrl(file) };
      setDraftPictures([...draftPictures(), picture]);
      setValue("mode", "chat");
    } catch (error) {
      showError(error);
    }
  }
}

function thumbnail(picture) {
  const label = `Remove ${picture.name}`;
  const remove = () => {
    setDraftPictures(draftPictures().filter((each) => each !== picture));
    byId("draft").focus();
  };
  const node = button("", remove, {
    icon: "close",
    class: "picture",
    title: label,
    "aria-label": label,
  });
  node.prepend(element("img", { src: picture.url, alt: picture.name }));
  return node;
}

export function setUpPictures() {
  onRedraw(() => {
    if (shown === draftPictures()) return;
    shown = draftPictures();
    byId("pictures").replaceChildren(...shown.map(thumbnail));
  });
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
