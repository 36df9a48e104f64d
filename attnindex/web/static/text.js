// Numbers and names as people write them.

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (fraction) => `${Math.round(100 * fraction)}%`;

export const dimensions = ([width, height]) => `${width} × ${height}`;

export function fileSize(bytes) {
  return bytes < 999_500 ? `${Math.ceil(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

// A path is known by its last part.
export const shortName = (key) => (/^(\/|[a-z]:\\)/i.test(key) && key.split(/[\\/]/).pop()) || key;
