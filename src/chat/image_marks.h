// Images on their way through a chat template. Each becomes a mark in its message's text, so that
// all that moves or joins messages keeps it. A template that knows images gets a part for the mark,
// and writes its own placeholder. The prompt is then cut at each placeholder or mark.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/chat.h"

namespace tokendraw::chat {

// Random digits, which no caller can know and no template changes.
const std::string& image_mark();

// Leaves a mark for each image, and returns them in order.
std::vector<Image> take_images(std::vector<ChatMessage>& messages);

// The texts around each `mark`: one more than there are marks.
std::vector<std::string_view> split_at(std::string_view text, std::string_view mark);

}  // namespace tokendraw::chat
