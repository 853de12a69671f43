"use strict";
const AT_ONCE = 25;
const CONTEXT = 60;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const filters = byId("filters").elements;
let due = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className }, tag !== "mark" && { dir: "auto" });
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

// Marks the stretch in which an answer differs from the other. What is far from it is left out.
function contrasted(answer, other) {
  const [own, theirs] = [answer, other].map((text) => text.match(/[\p{Script=Latin}\p{N}]+|./gsu) ?? []);
  const most = Math.min(own.length, theirs.length);
  let start = 0;
  let end = 0;
  while (start < most && own[start] === theirs[start]) start++;
  while (start + end < most && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  if (answer === other || !(start + end)) return [answer];
  const after = own.length - end;
  const lead = (start > CONTEXT ? "… " : "") + own.slice(Math.max(start - CONTEXT, 0), start).join("");
  const tail = own.slice(after, after + CONTEXT).join("") + (end > CONTEXT ? " …" : "");
  return [lead, element("mark", "", own.slice(start, after).join("")), tail];
}

function side(at, [answer, sources, ...reasons], [other], moves) {
  const told = moves.filter((move) => reasons[move.at]).map((move) => element("p", "reason", element("b", "", `${move.name}: `), reasons[move.at]));
  return element("div", "side", element("b", "", data.names[at]), element("p", "text", ...contrasted(answer, other)), ...told, element("p", "quiet", sources));
}

function card({ row, moves }) {
  const figure = (score) => (score === null ? "no score" : String(Number(score.toPrecision(3))));
  const badges = moves.map((move) =>
    element("span", `badge ${move.gain > 0 ? "better" : "worse"}`, `${move.name} ${figure(move.from)} → ${figure(move.to)}`));
  const pair = [filters.one.value, filters.other.value];
  const replies = pair.map((at) => row.texts[at].map((text) => data.texts[text]));
  const sides = pair.map((at, place) => side(at, replies[place], replies[1 - place], moves));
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
