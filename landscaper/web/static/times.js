// Writes each <time> as a distance from now, such as "5 minutes ago".

const FORMAT = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

export function showTimes(root) {
  for (const element of root.querySelectorAll("time")) {
    const moment = new Date(element.dateTime);
    const seconds = (moment - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);
    const text = FORMAT.format(Math.round(seconds / size), unit);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= moment.toLocaleString();
  }
}
