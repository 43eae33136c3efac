/* The files of assets/, as they were when the tool was built. */
#pragma once

extern const char page_markup[], page_style[], page_script[];
