// The dialog that says who speaks a turn, and what they are called.
import { $ } from "./dom.js";
import { checkEditable } from "./editing.js";
import { nodeAt, segmentOf } from "./text.js";
import { shown } from "./transcript.js";

const chosenSpeaker = () => Number($("speaker-number").value) || undefined;

function showName() {
  const speaker = chosenSpeaker();
  $("speaker-name").disabled = !speaker;
  $("speaker-name").value = shown.record.speakerNames[speaker] ?? "";
  $("speaker-name").placeholder = speaker ? `Speaker ${speaker}` : "";
}

function save(index) {
  const speaker = chosenSpeaker();
  shown.setSegment(index, { ...shown.segments[index], speaker });
  if (!speaker) return;
  shown.update({ speakerNames: { ...shown.record.speakerNames, [speaker]: $("speaker-name").value.trim() } });
}

function open(index) {
  const labelled = shown.segments.flatMap(({ speaker }) => speaker ?? []);
  const named = Object.keys(shown.record.speakerNames).map(Number);
  const speakers = [...new Set([...labelled, ...named])].sort((a, b) => a - b);
  const unused = (speakers.at(-1) ?? 0) + 1;
  const options = speakers.map((speaker) => new Option(shown.speakerName(speaker), speaker));
  $("speaker-number").replaceChildren(...options, new Option("Someone new", unused), new Option("No label", ""));
  $("speaker-number").value = shown.segments[index].speaker ?? unused;
  showName();
  $("speaker-dialog").onsubmit = ({ submitter }) => {
    if (submitter.value === "save") save(index);
  };
  $("speaker-dialog").onclose = () => nodeAt({ segment: index, word: 0 })?.focus({ preventScroll: true });
  $("speaker-dialog").showModal();
  $("speaker-name").select();
}

$("speaker-number").onchange = showName;
$("transcript").addEventListener("click", ({ target }) => {
  if (target.closest(".speaker") && checkEditable(segmentOf(target))) open(segmentOf(target));
});
