// Entry point of the Live page.
import { getElement } from "../shell/dom.js";
import { startPreview } from "../weld/frame-view.js";
import "./statistics.js";
import "./seam.js";
import "./indicators.js";
import "./verdict.js";

startPreview(getElement("frame-view"));
