// A segment's words, and correcting one. The text decides what is written; the words add when it is spoken.

/** A word below this confidence is marked. docs/performance.md says how often such a word is wrong. */
const DOUBTFUL = 0.7;
/** Chinese and Japanese have no spaces, so each of their characters counts as a word. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]\p{P}*|[^\s\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]+/gu;

const cache = new WeakMap();

export const isDoubtful = ({ confidence }) => confidence < DOUBTFUL;

/** The words of `text`, which share out its time by their lengths. */
function spread(text, start, end) {
  const time = (offset) => start + ((end - start) * offset) / text.length;
  const timed = ({ 0: word, index }) => ({ word, start: time(index), end: time(index + word.length), offset: index });
  return Array.from(text.matchAll(WORD), timed);
}

/** The model's own words, if it has given any and they are all in the text. */
function located({ text, words }) {
  let reached = 0;
  const found = words?.map((word) => {
    const offset = text.indexOf(word.word, reached);
    reached = offset + word.word.length;
    return { ...word, offset };
  });
  return found?.length && found.every(({ offset }) => offset >= 0) ? found : null;
}

/** Each has its `offset` in the text. */
export function wordsOf(segment) {
  if (!cache.has(segment)) cache.set(segment, located(segment) ?? spread(segment.text, segment.start, segment.end));
  return cache.get(segment);
}

/** The segment with one word replaced by none, one or several, which take over its time. */
export function corrected(segment, index, replacement) {
  const { word, start, end, offset } = wordsOf(segment)[index];
  const joined = segment.text.slice(0, offset) + replacement + segment.text.slice(offset + word.length);
  const text = joined.replace(/ +/g, " ").trim();
  const typed = spread(replacement, start, end).map(({ offset, ...word }) => ({ ...word, confidence: 1 }));
  if (typed.length) typed.at(-1).end = end;
  const words = located(segment) ? segment.words.toSpliced(index, 1, ...typed) : undefined;
  return { ...segment, text, words, committedLength: undefined };
}
