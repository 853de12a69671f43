"use strict";
const AT_ONCE = 25;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const filters = byId("filters").elements;
let due = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className, dir: "auto" });
  made.append(...children);
  return made;
}

function differences(row, one, other) {
  const wanted = filters.check.value;
  return data.checks
    .map((check, at) => ({ ...check, at, from: row.scores[one][at], to: row.scores[other][at] }))
    .filter((each) => each.from !== each.to && (wanted === "" || each.at === Number(wanted)))
    .map((each) => ({ ...each, gain: ((each.to ?? 0) - (each.from ?? 0)) * each.sign }));
}

function card({ row, moves }) {
  const figure = (score) => (score === null ? "no score" : String(Number(score.toPrecision(3))));
  const badges = moves.map((move) =>
    element("span", `badge ${move.gain > 0 ? "better" : "worse"}`, `${move.name} ${figure(move.from)} → ${figure(move.to)}`));
  const sides = [filters.one.value, filters.other.value].map((at) => {
    const [answer, sources] = row.texts[at].map((text) => data.texts[text]);
    return element("div", "side", element("b", "", data.names[at]), element("p", "text", answer), element("p", "quiet", sources));
  });
  const summary = element("summary", "", row.question, " ", element("span", "quiet", row.id), ...badges.flatMap((badge) => [" ", badge]));
  return element("details", "card case", summary, element("div", "sides", ...sides));
}

function drawMore() {
  byId("list").append(...due.splice(0, AT_ONCE).map(card));
  byId("more").hidden = !due.length;
}

function draw() {
  due = data.cases
    .map((row) => ({ row, moves: differences(row, filters.one.value, filters.other.value) }))
    .filter(({ moves }) => moves.length)
    .sort((a, b) => a.moves[0].at - b.moves[0].at || a.moves[0].gain - b.moves[0].gain);
  byId("shown").textContent = due.length === 1 ? "1 case differs" : `${due.length.toLocaleString("en")} cases differ`;
  byId("list").replaceChildren();
  drawMore();
}

filters.other.value = data.other;
byId("filters").addEventListener("change", draw);
byId("more").addEventListener("click", drawMore);
for (const dot of document.querySelectorAll("#plot g")) {
  const read = () => { document.querySelector(".reading").textContent = dot.querySelector("title").textContent; };
  for (const event of ["focus", "pointerenter", "click"]) dot.addEventListener(event, read);
}
draw();
