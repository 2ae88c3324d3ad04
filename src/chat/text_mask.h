// Tells a template's own special tokens from those that a message's text would make.
//
// It is not enough to look for names in the messages: a template trims, cuts and joins their text,
// and puts it between its own brackets. So the chat is rendered again with a stand-in for each
// character that could be part of a name:
//
//   as given   <|im_start|>user\nif a < b<|im_end|><|im_end|>
//   masked     <|im_start|>user\nif a 1 b1|im_end|2<|im_end|>      1 and 2 stand for < and >
//
// The names that are left are the template's. A chat with no such character is rendered once.
#pragma once

#include <array>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "chat/special_names.h"

namespace tokendraw::chat {

// Which characters of a text to mask, for one tokenizer and template.
class MaskRules {
 public:
  // `names` must outlive this object.
  MaskRules(const SpecialNames& names, std::string_view template_source);

  // The offset of the first character that a name could begin or end with, or npos.
  std::size_t find_edge(std::string_view text) const;

  // If brackets around the whole text could make it a name, the offset of its first letter or
  // digit. Otherwise npos.
  std::size_t find_inside(std::string_view text) const;

  bool masks(std::string_view text) const {
    return find_edge(text) != text.npos || find_inside(text) != text.npos;
  }

 private:
  const SpecialNames& names_;
  std::set<std::string_view> brackets_;  // The characters that names begin and end with.
  std::array<bool, 256> may_be_edge_{};  // By a character's first byte.
  std::set<std::string> insides_;        // The names without their brackets, in lower case.
  std::size_t longest_inside_ = 0;
  std::set<std::string, std::less<>> template_words_;
};

// The stand-ins of one rendering.
class TextMask {
 public:
  // No stand-in is a character of `prompt`, the rendering without a mask. Both must outlive this.
  TextMask(const MaskRules& rules, std::string_view prompt) : rules_(rules), prompt_(prompt) {}

  // Masks what names begin and end with, except in an occurrence of one of `kept`. Throws
  // InvalidRequest("messages") if the prompt leaves no character free.
  std::string mask_edges(std::string_view text, std::span<const std::string> kept = {});

  // Also masks a text that is the inside of a name.
  std::string mask(std::string_view text, std::span<const std::string> kept = {});

  // Gives a part of the masked rendering its characters back.
  std::string restore(std::string_view text) const;

 private:
  // For one character, or for none.
  const std::string& stand_in(std::string_view character);

  const MaskRules& rules_;
  std::string_view prompt_;  // Empty once its characters are in `taken_`.
  std::set<char32_t> taken_;
  std::map<std::string, std::string, std::less<>> stand_ins_;
  std::map<std::string, std::string, std::less<>> originals_;  // By a stand-in, or its JSON escape.
};

}  // namespace tokendraw::chat
