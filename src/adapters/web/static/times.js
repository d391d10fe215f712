// Shows the server's UTC times in the reader's zone and language.
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat(undefined, { numeric: "auto" });

function ago(time) {
  const seconds = (time - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.trunc(seconds / size), unit) : relative.format(0, "second");
}

function clock(time) {
  const today = time.toDateString() === new Date().toDateString();
  const style = today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return time.toLocaleString(undefined, style);
}

export function localize(page) {
  for (const element of page.querySelectorAll("time")) {
    element.title = element.textContent;
    element.textContent = { ago, clock }[element.dataset.style](new Date(element.dateTime));
  }
}
