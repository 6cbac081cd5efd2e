// Browsers cap an element's height, so a long list scrolls through a fixed number of slots.
// Slot i shows row base + i, and the base moves with the scroll bar.

export const maxSlots = 20_000;

/** So many slots at either end always show the list's own ends. */
const margin = 1000;

function base(place: number, length: number, total: number): number {
  if (total <= maxSlots) return 0;
  const share = Math.min(1, Math.max(0, (place - margin) / (length - 2 * margin)));
  return Math.round(share * (total - maxSlots));
}

/** The base when the scroll bar is dropped at a slot. */
export const baseAtSlot = (slot: number, total: number) => base(slot, maxSlots, total);

/** The base that puts a row where the scroll bar would have it. */
export const baseAtRow = (row: number, total: number) => base(row, total, total);

/** Whether scrolling on from this slot would soon reach an end that is not the list's. */
export function nearFalseEnd(slot: number, from: number, total: number): boolean {
  return slot < margin / 2 ? from > 0 : slot > maxSlots - margin / 2 && from < total - maxSlots;
}
