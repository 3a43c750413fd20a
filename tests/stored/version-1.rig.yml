%YAML 1.2
---
stemline_rig_version: 1
unit: m
image_width: 848
image_height: 800
lens_model1: fisheye
K1: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 285., 0., 420., 0., 285.5, 401., 0., 0., 1. ]
D1: !!opencv-matrix
   rows: 1
   cols: 4
   dt: d
   data: [ -0.0050000000000000001, 0.040000000000000001,
       -0.040000000000000001, 0.0070000000000000001 ]
lens_model2: fisheye
K2: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 286., 0., 412., 0., 286.5, 403., 0., 0., 1. ]
D2: !!opencv-matrix
   rows: 1
   cols: 4
   dt: d
   data: [ -0.0040000000000000001, 0.037999999999999999,
       -0.035000000000000003, 0.0050000000000000001 ]
R: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 0.9999900000241666, -0.0020059903188473743,
       -0.0039969806739446872, 0.0019939903478473253, 0.9999935000157083,
       -0.0030039854903543741, 0.0040029806594447121,
       0.0029959855096876754, 0.99998750003020831 ]
T: !!opencv-matrix
   rows: 3
   cols: 1
   dt: d
   data: [ -0.064000000000000001, 0.001, 0. ]
quality:
   error_px: 0.20000000000000001
   views: 20
