const data = JSON.parse(document.getElementById("data").textContent);
const [list, search, kind, system, order, count] =
  ["videos", "search", "kind", "system", "order", "count"].map(id => document.getElementById(id));
const clock = s => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
const duration = (frames, { fps }) => fps ? clock(frames / fps) : `${Math.floor(frames)} frames`;

function add(parent, tag, attributes = {}) {
  const node = ["svg", "rect", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return parent.appendChild(node);
}

function drawTimeline(parent, video, index) {
  const levels = Array.from(atob(video.scores[index]), level => 255 - level.charCodeAt(0));
  const svg = add(parent, "svg", { viewBox: `0 -10 ${levels.length} 275`, preserveAspectRatio: "none" });
  const scale = levels.length / video.frames;
  for (const [start, end] of video.events)
    add(svg, "rect", { x: start * scale, width: (end - start) * scale, y: -10, height: 275 });
  add(svg, "path", {
    d: `M0 ${levels[0]}` + levels.map(level => `V${level}h1`).join(""),
    stroke: data.colours[index % data.colours.length],
  });
  svg.onpointermove = event => {
    const box = svg.getBoundingClientRect();
    parent.title = duration(Math.max(0, event.clientX - box.left) / box.width * video.frames, video);
  };
}

for (const name of data.classes) kind.add(new Option(name, `class:${name}`));
for (const video of data.videos) {
  video.row = add(list, "li");
  const text = add(video.row, "div");
  add(text, "div").textContent = video.id;
  video.details = add(text, "div", { class: "note" });
  const timelines = add(video.row, "div");
  video.scores.forEach((_, index) => drawTimeline(timelines, video, index));
}

function update() {
  const at = Number(system.value);
  const cost = (video, index) => video.miss[index] + video.alarm[index];
  const key = {
    cost: video => -cost(video, at),
    miss: video => -video.miss[at],
    alarm: video => -video.alarm[at],
    gain: video => cost(video, at) - cost(video, 0),
    length: video => -video.frames / (video.fps ?? 1),
  }[order.value];
  const sorted = [...data.videos].sort((a, b) => key ? key(a) - key(b) : a.id.localeCompare(b.id));
  const wanted = search.value.trim().toLowerCase();
  for (const video of sorted) {
    const kinds = ["all", video.events.length ? "violent" : "normal", ...video.classes.map(name => `class:${name}`)];
    video.row.hidden = !video.id.toLowerCase().includes(wanted) || !kinds.includes(kind.value);
    video.details.textContent = [
      duration(video.frames, video),
      video.classes.join(", ") || kinds[1],
      `misses ${video.miss[at].toFixed(2)}, false alarms ${video.alarm[at].toFixed(2)}`,
    ].join(" · ");
  }
  list.append(...sorted.map(video => video.row));
  count.textContent = `${sorted.filter(video => !video.row.hidden).length} of ${sorted.length} videos`;
}

for (const control of [search, kind, system, order]) control.addEventListener("input", update);
for (const link of document.querySelectorAll("[data-video]"))
  link.addEventListener("click", () => { search.value = link.dataset.video; kind.value = "all"; update(); });
update();
