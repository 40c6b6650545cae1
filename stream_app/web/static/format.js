// Numbers and times, as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1, roundingMode: "floor" });

export const duration = (seconds) => (seconds < 1 ? `${brief(seconds * 1000)} ms` : `${brief(seconds)} s`);

const AGE_UNITS = [["y", 365 * 86400], ["mo", 30 * 86400], ["d", 86400], ["h", 3600], ["min", 60]];

/** How long ago a Unix time was. An import dates rows without a time to 1970. */
export function age(time) {
  if (time < 86400) return "undated";
  const seconds = Date.now() / 1000 - time;
  const [unit, length] = AGE_UNITS.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}

export const nameOf = (item) => item.title || item.item_id;
