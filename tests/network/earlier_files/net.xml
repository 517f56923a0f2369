<?xml version="1.0" encoding="UTF-8"?>
<BIF VERSION="0.3">
  <NETWORK>
    <NAME>unknown</NAME>
    <VARIABLE TYPE="nature">
      <NAME>rain</NAME>
      <OUTCOME>False</OUTCOME>
      <OUTCOME>True</OUTCOME>
    </VARIABLE>
    <VARIABLE TYPE="nature">
      <NAME>n</NAME>
      <OUTCOME>-1</OUTCOME>
      <OUTCOME>2</OUTCOME>
    </VARIABLE>
    <VARIABLE TYPE="nature">
      <NAME>property</NAME>
      <OUTCOME>property</OUTCOME>
      <OUTCOME>a, b // c</OUTCOME>
      <OUTCOME>très bas; (0, 5]</OUTCOME>
      <OUTCOME />
    </VARIABLE>
    <VARIABLE TYPE="nature">
      <NAME>the sky</NAME>
      <OUTCOME>SUN</OUTCOME>
      <OUTCOME>RAIN</OUTCOME>
    </VARIABLE>
    <VARIABLE TYPE="nature">
      <NAME>pair</NAME>
      <OUTCOME>(False, -1)</OUTCOME>
      <OUTCOME>(False, 2)</OUTCOME>
      <OUTCOME>(True, -1)</OUTCOME>
      <OUTCOME>(True, 2)</OUTCOME>
    </VARIABLE>
    <VARIABLE TYPE="nature">
      <NAME>table</NAME>
      <OUTCOME>False</OUTCOME>
      <OUTCOME>True</OUTCOME>
    </VARIABLE>
    <DEFINITION>
      <FOR>rain</FOR>
      <TABLE>0.75 0.25</TABLE>
    </DEFINITION>
    <DEFINITION>
      <FOR>n</FOR>
      <GIVEN>rain</GIVEN>
      <TABLE>0.5 0.5
        0.25 0.75</TABLE>
    </DEFINITION>
    <DEFINITION>
      <FOR>property</FOR>
      <TABLE>0.25 0.25 0.5 1.000000000000000e-400</TABLE>
    </DEFINITION>
    <DEFINITION>
      <FOR>the sky</FOR>
      <GIVEN>property</GIVEN>
      <GIVEN>rain</GIVEN>
      <TABLE>0.5 0.5
        0.25 0.75
        0.5 0.5
        0.5 0.5
        0.5 0.5
        0.5 0.5
        0.5 0.5
        0.5 0.5</TABLE>
    </DEFINITION>
    <DEFINITION>
      <FOR>pair</FOR>
      <GIVEN>rain</GIVEN>
      <GIVEN>n</GIVEN>
      <TABLE>1.0 0.0 0.0 0.0
        0.0 1.0 0.0 0.0
        0.0 0.0 1.0 0.0
        0.0 0.0 0.0 1.0</TABLE>
    </DEFINITION>
    <DEFINITION>
      <FOR>table</FOR>
      <GIVEN>rain</GIVEN>
      <GIVEN>n</GIVEN>
      <TABLE>1.0 0.0
        1.0 0.0
        1.0 0.0
        0.5 0.5</TABLE>
    </DEFINITION>
  </NETWORK>
</BIF>
