// Which rows of a list of any length are in view.
import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from "@tanstack/virtual-core";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { baseAtRow, baseAtSlot, maxSlots, nearFalseEnd } from "./slots";

export const rowHeight = 28;

export function useVirtual(total: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const [, render] = useState({});
  const at = useRef({ base: 0, top: 0, wheeled: 0 }).current;
  const options = {
    count: Math.min(total, maxSlots),
    overscan: 6,
    estimateSize: () => rowHeight,
    getScrollElement: () => scroller.current,
    onChange: () => render({}),
    scrollToFn: elementScroll,
    observeElementOffset,
    observeElementRect,
  };
  const [virtualizer] = useState(() => new Virtualizer<HTMLDivElement, HTMLElement>(options));
  virtualizer.setOptions(options);
  useLayoutEffect(() => virtualizer._didMount(), []);
  useLayoutEffect(() => virtualizer._willUpdate());
  at.base = Math.min(at.base, total - options.count);

  /** Puts a row, or a fraction of the way through one, at the top. */
  function place(element: HTMLElement, row: number) {
    at.base = baseAtRow(row, total);
    element.scrollTop = (row - at.base) * rowHeight;
    at.top = element.scrollTop;
    // The virtualizer must learn of the new offset before the new base is drawn.
    element.dispatchEvent(new Event("scroll"));
    render({});
  }

  // A wheel or a finger moves row by row; only the scroll bar leaps.
  function onScroll() {
    const element = scroller.current;
    if (!element) return;
    const slot = element.scrollTop / rowHeight;
    const leapt = Math.abs(element.scrollTop - at.top) > element.clientHeight && performance.now() > at.wheeled + 300;
    at.top = element.scrollTop;
    if (leapt) at.base = baseAtSlot(slot, total);
    else if (nearFalseEnd(slot, at.base, total)) place(element, at.base + slot);
  }

  function onWheel() {
    at.wheeled = performance.now();
  }

  /** Scrolls a row into view: to the nearer edge if it is close, and otherwise to the middle. */
  function reveal(row: number) {
    const element = scroller.current;
    if (!element) return;
    const [first, fit] = [at.base + element.scrollTop / rowHeight, element.clientHeight / rowHeight];
    if (row < first - fit || row > first + 2 * fit) place(element, Math.max(0, row - Math.floor(fit / 2)));
    else if (row < first) place(element, row);
    else if (row + 1 > first + fit) place(element, row + 1 - fit);
  }

  return {
    scroller: { ref: scroller, onScrollCapture: onScroll, onWheel },
    height: options.count * rowHeight,
    items: virtualizer.getVirtualItems().map(({ index, start }) => ({ index: at.base + index, top: start })),
    reveal,
  };
}
