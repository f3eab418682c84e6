// Keeps 30 seconds of a list's snapshots, to show how far each item has moved.
import { useRef } from "../ui.js";

const WINDOW_MS = 30_000;

/** Returns a function from an item id to its 1-based rank WINDOW_MS ago, or 0 if it was not listed then. */
export function usePreviousRanks(entries) {
  const { current: snapshots } = useRef([]);
  if (snapshots.at(-1)?.entries !== entries) snapshots.push({ entries, time: Date.now() });
  while (snapshots.length > 2 && snapshots[1].time < Date.now() - WINDOW_MS) snapshots.shift();
  return (item) => snapshots[0].entries.findIndex((entry) => entry.item === item) + 1;
}
