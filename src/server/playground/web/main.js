// Starts the page. The data is in settings.js and conversation.js, asking.js and branching.js add
// to it, and the views follow it through redraw.js.
import { setUpIcons } from "./buttons.js";
import { setUpCandidates } from "./candidates.js";
import { setUpComposer } from "./composer.js";
import { setUpConnection } from "./connection.js";
import { setUpControls } from "./controls.js";
import { byId } from "./dom.js";
import { explain } from "./explanation.js";
import { setUpLink } from "./link.js";
import { setUpPictures } from "./pictures.js";
import { loadRecords } from "./records.js";
import { redraw } from "./redraw.js";
import { isStreamingInto } from "./running.js";
import { onSettingsChange } from "./settings.js";
import { setUpSnippets } from "./snippets.js";
import { setUpThread } from "./thread.js";

setUpIcons();
setUpControls();
await loadRecords(isStreamingInto);
setUpComposer();
setUpPictures();
setUpThread();
setUpCandidates();
setUpSnippets();
setUpLink();
setUpConnection();
onSettingsChange(explain);
redraw();
byId("draft").focus();
