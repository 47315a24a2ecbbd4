// Starts the page.
//
// uploads.js and dictation.js write into a Transcript, which saves itself in the browser and announces each change.
// The modules that show one listen for that. Text reaches the page only as text nodes.
import "./dictation.js";
import "./editing.js";
import "./exports.js";
import "./heading.js";
import "./list.js";
import "./search.js";
import "./speakers.js";
import "./uploads.js";
import "./waveform.js";
import { reported } from "./notices.js";
import { connect } from "./settings.js";
import { restore } from "./transcript.js";

reported(restore)();
reported(connect)();
