// Views follow the data: whatever changes it calls redraw(), and each view then catches up.

const views = [];
let frame = 0;

export const onRedraw = (view) => views.push(view);

export function redraw() {
  cancelAnimationFrame(frame);
  frame = 0;
  for (const view of views) view();
}

// For a stream, whose chunks may come faster than frames.
export function redrawSoon() {
  frame ||= requestAnimationFrame(redraw);
}
