// The page asks for all that it shows, and only while it is visible.

import { byId, html, plural, redraw, row } from "./dom.js";
import { showElection } from "./election.js";
import { drawPeers, drawRings, drawTable } from "./keyspace.js";
import { plot } from "./latency.js";
import { showCopies, showLookup } from "./lookup.js";
import { Swarm } from "./swarm.js";

// Pauses in ms. A probe of a real swarm costs other people's peers some 30 requests.
const pause = { look: 1000, testnetProbe: 1000, realProbe: 5000, copies: 3000 };

if (location.hash) {
  sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", "/");
}
addEventListener("hashchange", () => location.reload());

let swarm;
let chosen = [];
let tracedKey;

async function call(method, name, parameters = {}, body = undefined) {
  const response = await fetch(`/data/${name}?${new URLSearchParams(parameters)}`, {
    method, body, headers: { Authorization: `Bearer ${sessionStorage.token}` },
  }).catch(() => { throw new Error("The command that served this page has stopped."); });
  if (response.status === 401) throw new Error("Open the whole address that the command printed, with the part after #.");
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

function say(text, failed = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("error", failed);
}

// act shows how something that the user asked for went.
const act = (action) => async (event) => {
  event.preventDefault();
  say("Working…");
  try {
    say(await action(event) ?? "");
  } catch (error) {
    say(error.message, true);
  }
};

// asker is the last chosen peer that runs, or else any.
const asker = () => swarm.running.find((peer) => peer.number === chosen.at(-1)) ?? swarm.running[0] ?? swarm.peers[0];

function choose(numbers, more) {
  chosen = more ? [...new Set(chosen).symmetricDifference(new Set(numbers))] : numbers;
  byId("chosen").value = chosen.toSorted((a, b) => a - b).join(",");
  draw();
  showTable();
}

async function replay(ring) {
  showElection(ring, await call("GET", "election", { peers: ring.numbers.join(",") }), swarm);
}

function draw() {
  const current = asker(), stopped = swarm.peers.length - swarm.running.length;
  byId("summary").textContent = swarm.whole
    ? `${plural(swarm.running.length, "peer")} running${stopped ? `, ${stopped} stopped` : ""}, in ${plural(swarm.rings.length, "ring")}`
    : `${current.id ?? "The peer"} is ${current.state}`;
  byId("detail").textContent = `${swarm.whole ? `Peer ${current.number}` : "This peer"} is ${current.state}, ` +
    `has ${current.table} in its table, and holds ${current.stored_bytes.toLocaleString("en")} bytes.`;
  drawRings(swarm.rings, current.number, choose);
  drawPeers(swarm.peers, [...chosen, current.number], choose);
  redraw(byId("rings"), swarm.rings, () => swarm.rings.map((ring) => row({},
    `${ring.prefix}*`, ring.members, ring.coordinator ? swarm.name(ring.coordinator) : "none", ring.term,
    html("button", { click: act(() => replay(ring)) }, "Replay its election"),
  )));
}

async function showTable() {
  drawTable(await call("GET", "table", { peer: asker().number }).catch(() => []));
}

let lost = false;

async function look() {
  try {
    const view = await call("GET", "swarm");
    swarm = new Swarm(view, swarm);
    document.body.classList.toggle("whole", swarm.whole);
    byId("dir").textContent = view.dir;
    byId("faults").textContent = view.faults ?? "";
    draw();
    if (lost) say("");
    lost = false;
    await showTable();
  } catch (error) {
    lost = true;
    say(error.message, true);
  }
}

async function probe() {
  const from = swarm.running[Math.floor(Math.random() * swarm.running.length)];
  plot(await call("POST", "probe", { peer: from.number }));
}

// followCopies shows repair at work.
async function followCopies() {
  const key = tracedKey;
  if (key === undefined || !swarm.whole) return;
  const trace = await call("GET", "trace", { peer: asker().number, key });
  if (key === tracedKey) showCopies(key, trace, swarm);
}

// repeat leaves failures to look, which shows their cause.
async function repeat(job, wait) {
  for (;;) {
    if (!document.hidden) await job().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, wait()));
  }
}

byId("controls").addEventListener("submit", act(async ({ submitter: { name } }) => {
  const peers = await call("POST", name, { peers: byId("chosen").value, n: byId("count").value });
  await look();
  const done = { kill: "Killed", start: "Started", partition: "Cut off", add: "Added" }[name];
  return done ? `${done} ${peers.length > 8 ? `${peers.length} peers` : peers.join(", ")}.` : "Healed.";
}));

// Enter would press the first button, which kills.
byId("controls").addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());

byId("lookup").addEventListener("submit", act(async ({ submitter: { name } }) => {
  const key = byId("key").value, from = asker(), parameters = { peer: from.number, key };
  const receipt = name === "put" && await call("POST", "put", parameters, byId("value").value);
  showLookup(key, await call("GET", "trace", parameters), from, swarm);
  tracedKey = key;
  return receipt ? `${receipt.copies} of ${receipt.holders} holders had confirmed when the put returned.` : "";
}));

await look();
repeat(look, () => pause.look);
repeat(probe, () => (swarm?.whole ? pause.testnetProbe : pause.realProbe));
repeat(followCopies, () => pause.copies);
