#pragma once

enum picture_format {
    PICTURE_PDF,
    PICTURE_PNG,
    PICTURE_SVG,
    PICTURE_FORMATS,
};

static const char *const picture_extensions[PICTURE_FORMATS] = {"pdf", "png", "svg"};
