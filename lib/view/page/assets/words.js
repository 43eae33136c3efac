// Numbers and sites, worded as in the terminal.

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

// Like printf, and unlike toFixed, it rounds a tie to even.
const ROUNDERS = [0, 1, 2].map((digits) => new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, useGrouping: false,
  roundingMode: "halfEven",
}));
const COUNTER = new Intl.NumberFormat("en-US");

function threeDigits(value, unit) {
  return `${ROUNDERS[value < 9.995 ? 2 : value < 99.95 ? 1 : 0].format(value)} ${unit}`;
}

function about(text, isEstimated) {
  return isEstimated ? `~${text}` : text;
}

function showBytes(bytes, isEstimated) {
  let value = bytes;
  let unit = 0;
  for (; value >= 1023.5 && unit + 1 < BYTE_UNITS.length; unit++) value /= 1024;
  return about(unit ? threeDigits(value, BYTE_UNITS[unit]) : `${Math.round(bytes)} B`,
    isEstimated && bytes);
}

function showCount(count, isEstimated) {
  return about(COUNTER.format(count), isEstimated && count);
}

function showAmount(count, one, several = `${one}s`) {
  return `${showCount(count)} ${count === 1 ? one : several}`;
}

function showDuration(micros) {
  const seconds = Math.floor(micros / 1e6);
  const twoDigits = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (micros < 1000) return `${Math.round(micros)} \u00b5s`;
  if (micros < 999500) return threeDigits(micros / 1e3, "ms");
  if (seconds < 60) return threeDigits(micros / 1e6, "s");
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${twoDigits(seconds)} s`;
  return `${Math.floor(seconds / 3600)} h ${twoDigits(seconds / 60)} min`;
}

function showShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (part && percent < 1) return "<1%";
  if (part < whole && percent > 99) return ">99%";
  return `${ROUNDERS[0].format(percent)}%`;
}

function sumOf(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}

function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function fileName(path) {
  const parts = path.split("/");
  return parts.slice(/^__(init|main)__\.py$/.test(parts[parts.length - 1]) ? -2 : -1).join("/");
}

function siteOf([name, file, line, library, source]) {
  const place = file ? fileName(file) + (line ? `:${line}` : "") : library;
  const full = name && place ? `${name} (${place})` : name || place || "(line not recorded)";
  const isPythonLine = Boolean(line && !library);
  return {
    name, file, line, full,
    label: isPythonLine ? place : full,
    detail: source || (isPythonLine && name ? `in ${name}` : ""),
  };
}

// "CPU tensors (torch:cpu)"
function spaceTitle({ label, name }) {
  return `${label} (${name})`;
}

function shareOf([atPeak, allocated, count, temporary, persistent, peakIsEstimated, totalsAreEstimated]) {
  return { atPeak, allocated, count, temporary, persistent, peakIsEstimated, totalsAreEstimated };
}

function processName({ about: { rank, program, role, pid } }) {
  const rankName = rank === null ? "" : `rank ${rank}: `;
  return `${rankName}${program || "(unnamed)"}${role ? ` ${role}` : ""}, pid ${pid}`;
}
