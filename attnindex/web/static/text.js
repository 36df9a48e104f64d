// Formatting numbers for display.

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (fraction) => `${Math.round(100 * fraction)}%`;

// An estimated probability is never a certainty, so it is not rounded up to 100%.
export const chance = (fraction) => (fraction > 0.99 ? "over 99%" : fraction < 0.01 ? "under 1%" : percent(fraction));

export const dimensions = ([width, height]) => `${width} × ${height}`;

export function fileSize(bytes) {
  return bytes < 999_500 ? `${Math.ceil(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
