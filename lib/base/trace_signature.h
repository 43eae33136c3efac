/* Every trace begins with a label (trace/label.h), and every label begins with these bytes. */
#pragma once

#define LABEL_SIGNATURE "\x5D\x2A\x4D\x18\x2C\0\0\0memtrace"
#define LABEL_SIGNATURE_SIZE 16
#define LABEL_JOB_ID_OFFSET 24
