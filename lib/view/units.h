#pragma once

#include "base/units.h"
#include "view/text.h"
