tokendraw_test(params
  SOURCES explain_test.cpp strategy_test.cpp suggestion_test.cpp table_test.cpp
  LINK tokendraw_params)
