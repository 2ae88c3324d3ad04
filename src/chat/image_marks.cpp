#include "chat/image_marks.h"

#include <random>

namespace tokendraw::chat {

const std::string& image_mark() {
  static const std::string mark = [] {
    std::random_device random;
    std::string digits = "9";  // No other digit is one, so two marks cannot overlap.
    while (digits.size() < 40) digits += static_cast<char>('0' + random() % 9);
    return digits;
  }();
  return mark;
}

std::vector<Image> take_images(std::vector<ChatMessage>& messages) {
  std::vector<Image> images;
  for (ChatMessage& message : messages) {
    const auto* parts = std::get_if<std::vector<ContentPart>>(&message.content);
    if (parts == nullptr) continue;
    std::string text;
    bool follows_text = false;
    for (const ContentPart& part : *parts) {
      if (part.image) images.push_back(*part.image);
      text += part.image ? image_mark() : follows_text ? '\n' + part.text : part.text;
      follows_text = !part.image;
    }
    message.content = std::move(text);
  }
  return images;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view mark) {
  std::vector<std::string_view> texts;
  for (std::size_t at = 0; (at = text.find(mark)) != text.npos;
       text.remove_prefix(at + mark.size())) {
    texts.push_back(text.substr(0, at));
  }
  texts.push_back(text);
  return texts;
}

}  // namespace tokendraw::chat
