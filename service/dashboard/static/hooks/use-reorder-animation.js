// Animates a list's rows from their previous offsets to their new ones.
import { useLayoutEffect, useRef } from "../ui.js";

const reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");

/** Returns a ref for the list element. Moving a row in the DOM drops keyboard focus, so it is restored. */
export function useReorderAnimation() {
  const listRef = useRef();
  const previousOffsets = new Map([...(listRef.current?.children ?? [])].map((row) => [row, row.offsetTop]));
  const focusedElement = document.activeElement;
  useLayoutEffect(() => {
    if (listRef.current.contains(focusedElement) && document.activeElement === document.body) {
      focusedElement.focus({ preventScroll: true });
    }
    if (reducedMotionQuery.matches) return;
    for (const [row, previousOffset] of previousOffsets) {
      if (!row.isConnected || previousOffset === row.offsetTop) continue;
      const firstKeyframe = { transform: `translateY(${previousOffset - row.offsetTop}px)`, offset: 0 };
      row.animate([firstKeyframe], { duration: 450, easing: "ease-in-out" });
    }
  });
  return listRef;
}
