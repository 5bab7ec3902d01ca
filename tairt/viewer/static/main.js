// Connects the modules of the page.

import { initializeChooser } from "./chooser.js";
import { Connection } from "./connection.js";
import { initializeDisplay } from "./display.js";
import { initializeDownload } from "./download.js";
import { initializeForm } from "./form.js";
import { initializeNavigation } from "./navigation.js";
import { initializePicking } from "./picking.js";
import { initializeSnippets } from "./snippets.js";
import { initializeStatus } from "./status.js";
import { ViewStore } from "./store.js";
import { initializeTimeline } from "./timeline.js";

const connection = new Connection();
const store = new ViewStore(connection);
initializeStatus(connection, store);
initializeDisplay(connection);
initializeChooser(store);
initializeTimeline(store); // Before the form, which needs the maximum of the time slider.
initializeForm(store);
initializeNavigation(store, initializePicking(connection, store));
initializeSnippets(connection, store);
initializeDownload(connection, store);
connection.open();
