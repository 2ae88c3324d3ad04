tokendraw_test(options SOURCES table_test.cpp LINK tokendraw_options)
