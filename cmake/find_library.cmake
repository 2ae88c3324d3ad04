# tokendraw_find_library(NAME HEADER [HINTS ...]) makes the target tokendraw::NAME, for a library that
# comes with no CMake package on some systems.
function(tokendraw_find_library name header)
  if(TARGET tokendraw::${name})
    return()
  endif()
  find_library(tokendraw_file ${name} ${ARGN} PATH_SUFFIXES lib NO_CACHE REQUIRED)
  find_path(tokendraw_folder ${header} ${ARGN} PATH_SUFFIXES include NO_CACHE REQUIRED)
  add_library(tokendraw::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(tokendraw::${name} PROPERTIES
    IMPORTED_LOCATION ${tokendraw_file} INTERFACE_INCLUDE_DIRECTORIES ${tokendraw_folder})
endfunction()
