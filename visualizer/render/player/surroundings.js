// What is around the page: the address bar, or the notebook whose frame it is in.

const notebookFrame = window.frameElement;
const hasAddress = location.protocol !== "about:";

// The URL's fragment holds the current moment. Browsers limit how often it may change.
const address = {
  read() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  },

  write(moment) {
    this.pending = `#${new URLSearchParams(moment)}`;
    if (hasAddress && !this.timer) this.flush();
  },

  flush() {
    const isDue = this.pending && this.pending !== location.hash;
    if (isDue) history.replaceState(null, "", this.pending);
    this.pending = null;
    this.timer = isDue && setTimeout(() => this.flush(), 350);
  },
};

// Keys such as Ctrl+S and Shift+Enter belong to the notebook, and would not leave this frame.
function passToNotebook(event) {
  const isShortcut = event.key === "Escape" || event.ctrlKey || event.metaKey || (event.key === "Enter" && (event.shiftKey || event.altKey));
  const isOurs = ["Control", "Meta", "Shift", "Alt"].includes(event.key) || ((event.ctrlKey || event.metaKey) && event.key === "c");
  if (!notebookFrame || !isShortcut || isOurs) return;
  const page = notebookFrame.ownerDocument;
  const cell = notebookFrame.closest(".jp-Cell, .cell") ?? notebookFrame.parentElement.closest("[tabindex]") ?? page.body;
  cell.focus({ preventScroll: true });
  const { key, code, keyCode, which, ctrlKey, metaKey, shiftKey, altKey } = event;
  const settings = { key, code, keyCode, which, ctrlKey, metaKey, shiftKey, altKey, bubbles: true, cancelable: true };
  if (!cell.dispatchEvent(new page.defaultView.KeyboardEvent("keydown", settings))) event.preventDefault();
}

notebookFrame?.parentElement.querySelector(".player-still")?.remove();
