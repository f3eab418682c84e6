// Preact and htm. A value interpolated into a template is always text, never markup.
import { h } from "./vendor/preact.js";
import { useLayoutEffect, useState } from "./vendor/preact-hooks.js";

export { render } from "./vendor/preact.js";
export { useEffect, useLayoutEffect, useRef, useState } from "./vendor/preact-hooks.js";
export const html = globalThis.htm.bind(h);

/** Creates global state. The hook `useValue` returns the value, and re-renders its component on `set`. */
export function createStore(initialValue) {
  let value = initialValue;
  const listeners = new Set();
  return {
    get: () => value,
    set(nextValue) {
      value = nextValue;
      for (const listener of listeners) listener(nextValue);
    },
    useValue() {
      const [, rerender] = useState(value);
      useLayoutEffect(() => {
        listeners.add(rerender);
        return () => listeners.delete(rerender);
      }, []);
      return value;
    },
  };
}

/** Wraps `handler(values, form)` as a form's submit listener. */
export const handleSubmit = (handler) => (event) => {
  event.preventDefault();
  handler(Object.fromEntries(new FormData(event.target)), event.target);
};
