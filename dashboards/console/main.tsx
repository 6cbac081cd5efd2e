import "./styles/index.css";
import { render } from "preact";
import { App } from "./App";
import { startTheme } from "./lib/theme";

startTheme();
render(<App />, document.body);
