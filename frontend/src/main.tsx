import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/parts.css";
import { chooseLanguage } from "./i18n";
import { preferences } from "./preferences";
import { Shell } from "./shell";

void chooseLanguage(preferences.value.language).finally(() => render(<Shell />, document.body));
