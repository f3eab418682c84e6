// A modal dialog. When it closes, focus returns to the element that opened it.
import { html, useLayoutEffect, useRef } from "../ui.js";

export function Dialog({ label, className, onClose, children }) {
  const dialogRef = useRef();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialogRef.current.showModal();
    return () => setTimeout(() => opener.focus());
  }, []);
  return html`<dialog ref=${dialogRef} class=${className} aria-label=${label} onclose=${onClose}>
    ${children}<button class="close-button icon-button" aria-label="Close" onClick=${onClose}>×</button>
  </dialog>`;
}
