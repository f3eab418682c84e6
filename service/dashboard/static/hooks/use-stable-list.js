// Keeps a list's entries at fixed positions, so that a click never hits a button that has moved.
import { useRef } from "../ui.js";

const REMOVAL_DELAY_MS = 3000;

/**
 * Returns the slots, each `{ id, entry, removedAt }`, and a ref for the list element. New entries are
 * appended. A removed entry keeps its slot for REMOVAL_DELAY_MS, and while the pointer is over the list.
 */
export function useStableList(entries, getId) {
  const { current: slots } = useRef(new Map());
  const listRef = useRef();
  const entriesById = new Map(entries.map((entry) => [getId(entry), entry]));
  for (const [id, entry] of entriesById) slots.set(id, { id, entry, removedAt: null });
  for (const [id, slot] of slots) {
    if (entriesById.has(id)) continue;
    slot.removedAt ??= Date.now();
    if (Date.now() - slot.removedAt > REMOVAL_DELAY_MS && !listRef.current?.matches(":hover"))
      slots.delete(id);
  }
  return [[...slots.values()], listRef];
}
